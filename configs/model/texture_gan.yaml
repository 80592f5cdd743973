# Each preset lists what it changes from the defaults that `mvh train model=texture_gan --help` shows.
# Its `finetune` part also applies under `init=`. A sample of train.batch_size is model.group pictures.

test:
  model:
    net: {size: 16, latent: 8, channels: 128, most_channels: 8, renders: {size: 16}}
    group: 2
    rate: 0.01
    epsilon: 0.001
    r1_every: 4
    path_length_every: 2
  data:
    people: {outfits: 4, held_out: 2, frames: 2, size: 80}
  train: {steps: 8, batch_size: 2, precision: fp32, ema: 0.9, clip: null, log_every: 1, validate_every: 4}
  eval: {samples: 2, validation_samples: 1, lpips: false}

bundled:
  model: &short
    net:
      size: 128
      latent: 48
      mapping_pace: 0.5
      places: 64
      channels: 1024
      most_channels: 40
      encoder: true
      renders: {size: 128}
    optimizer: muon
    fresh_fakes: false
    rate: 0.006
    generator_pace: 0.15
    momentum: 0.5
    copying: 150
    r1: 0.3
    augment: 0
    path_length: 0
    warm_up: 0.8
    prior: 0.001
    cool_down: 0.3
    second_stage: 0
  data:
    people: {outfits: 400, held_out: 128, size: 192, rig: varied}
  train: {steps: 3500, batch_size: 2, ema: 0.99, clip: null, validate_every: 500, save_minutes: 2}
  eval: {samples: 64, lpips: false, frechet: true}
  finetune:
    model: {warm_up: 0, second_stage: 1}
    train: {steps: 800}

demo:
  model: {<<: *short, warm_up: 0.75, second_stage: 0.5}
  data:
    people: {outfits: 300, size: 192, rig: varied}
  train: {steps: 2800, batch_size: 2, ema: 0.99, clip: null, validate_every: 500, save_minutes: 2}
  eval: {lpips: false, frechet: true}
  finetune:
    model: {warm_up: 0, augment: 0.8}
    train: {steps: 300}

paper:
  model:
    net:
      {size: 256, latent: 512, mapping: 8, channels: 16384, most_channels: 512, renders: {size: 256, shape: square}}
    r1: 1.6
    augment_pictures: 500000
  data:
    people: {outfits: 2000, held_out: 100, frames: 4, size: 512}
  train: {steps: 200000, batch_size: 8, ema: 0.9978, clip: null, log_every: 50, validate_every: 5000}
  eval: {samples: 1000, lpips: false, frechet: true}
  finetune:
    train: {steps: 20000}
