# Each preset lists what it changes from the defaults that `mvh train model=landmarks --help` shows.
# Its `finetune` part also applies under `init=`.

test:
  model:
    net: {encoder: null, layers: [1], height: 56, width: 42, channels: 32, blocks: 1}
    pool: 12
    calibration: 0.25
    optimizer: adamw
    rate: 0.05
    epsilon: 0.1
  data:
    people: {outfits: 4, held_out: 2, frames: 2, size: 80}
  train: {steps: 8, batch_size: 2, precision: fp32, log_every: 1, validate_every: 4}
  eval: {samples: 2, validation_samples: 1, lpips: false}

bundled:
  data:
    people: {outfits: 800, held_out: 128, size: 192, rig: varied}
  train: {steps: 1800, batch_size: 16, validate_every: 500, save_minutes: 2}
  eval: {samples: 128, lpips: false}

demo:
  model: {pool: 2400}
  data:
    people: {outfits: 300, size: 192, rig: varied}
  train: {steps: 1000, batch_size: 16, validate_every: 500, save_minutes: 2}
  eval: {lpips: false}
  finetune:
    model: {pool: 1200}
    train: {steps: 300}

paper:
  model:
    net: {layers: [3, 6, 9, 12], height: 336, width: 252, channels: 384, blocks: 6}
    pool: null
    dropout: 0
    heatmap: 0
    distance: 0
    calibration: 0
    optimizer: adamw
    rate: 0.0005
  data:
    people: {outfits: 5000, held_out: 200, frames: 4, size: 512, rig: varied}
  train: {steps: 100000, batch_size: 128, log_every: 50, validate_every: 5000}
  eval: {samples: 2000, lpips: false}
  finetune:
    train: {steps: 10000}
