# Each preset lists what it changes from the defaults that `mvh train model=cyclegan --help` shows.
# Its `finetune` part also applies under `init=`.

test:
  model:
    net: {size: 32, shape: square, width: 4, blocks: 1, critic_width: 4}
    texture_size: 32
    rate: 0.001
    epsilon: 1
  data:
    people: {outfits: 4, held_out: 2, frames: 2, size: 80}
  train: {steps: 8, batch_size: 2, precision: fp32, clip: null, log_every: 1, validate_every: 4}
  eval: {samples: 2, validation_samples: 1, lpips: false}

bundled:
  model: &short
    net: {size: 128, width: 8, residual: true}
    optimizer: muon
    rate: 0.001
    translator_pace: 0.5
    cycle: 3
    identity: 0
    temporal: 3
  data:
    people: {outfits: 400, held_out: 128, size: 192, rig: varied}
  train: {steps: 1500, batch_size: 2, ema: 0.99, clip: null, validate_every: 500, save_minutes: 2}
  eval: {samples: 64, lpips: false, frechet: true}

demo:
  model: *short
  data:
    people: {outfits: 300, size: 192, rig: varied}
  train: {steps: 1500, batch_size: 2, ema: 0.99, clip: null, validate_every: 500, save_minutes: 2}
  eval: {lpips: false, frechet: true}
  finetune:
    train: {steps: 300}

paper:
  model:
    net: {size: 256, shape: square, width: 64, blocks: 9, critic_width: 64}
    texture_size: 256
  data:
    people: {outfits: 2000, held_out: 100, frames: 4, size: 512}
  train: {steps: 100000, batch_size: 8, clip: null, log_every: 50, validate_every: 5000}
  eval: {samples: 1000, lpips: false, frechet: true}
  finetune:
    train: {steps: 10000}
