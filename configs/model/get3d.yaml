# Each preset lists what it changes from the defaults that `mvh train model=get3d --help` shows.
# Its `finetune` part also applies under `init=`. A sample of train.batch_size is model.group pictures.

test:
  model:
    net: {size: 16, latent: 8, channels: 128, most_channels: 8, planes: 16, features: 4, cell: 0.12, start: body, encoder: true}
    any_pose: true
    group: 2
    rate: 0.01
    epsilon: 0.01
    r1_every: 4
    warm_up: 0.25
    warm_rate: 0.01
  data:
    people: {outfits: 4, held_out: 2, frames: 2, size: 80}
  train: {steps: 8, batch_size: 2, precision: fp32, ema: 0.9, clip: null, log_every: 1, validate_every: 4}
  eval: {samples: 2, validation_samples: 1, lpips: false}

bundled:
  model: &short
    net:
      size: 128
      latent: 32
      mapping_pace: 0.5
      places: 64
      encoder: true
      planes: 128
      start: body
      reach: 0.12
      mask_halvings: 1
    optimizer: muon
    fresh_fakes: false
    rate: 0.006
    generator_pace: 0.2
    momentum: 0.5
    copying: 100
    smoothness: 3
    warm_up: 1
    warm_rate: 0.004
    cool_down: 0.4
  data:
    people: {outfits: 1000, held_out: 128, frames: 0, a_pose: true, size: 192, rig: varied}
  train: {steps: 4000, batch_size: 2, ema: 0.99, clip: null, validate_every: 500, save_minutes: 2}
  eval: {samples: 128, lpips: false, frechet: true}
  finetune:
    model: {warm_up: 0, copying: 200, smoothness: 6}
    train: {steps: 3000}

demo:
  model: {<<: *short, warm_up: 0.8, copying: 200, smoothness: 6, r1: 0.5}
  data:
    people: {outfits: 300, frames: 0, a_pose: true, size: 192, rig: varied}
  train: {steps: 2000, batch_size: 2, ema: 0.99, clip: null, validate_every: 500, save_minutes: 2}
  eval: {lpips: false, frechet: true}
  finetune:
    model: {warm_up: 0}
    train: {steps: 300}

paper:
  model:
    net:
      size: 1024
      shape: square
      latent: 512
      mapping: 8
      channels: 32768
      most_channels: 512
      extent: 2.2
      planes: 256
      features: 32
      colour_features: 16
      box: [1.6, 2.2, 0.95]
    rate: 0.002
    r1: 80
  data:
    people: {outfits: 2000, held_out: 100, frames: 0, a_pose: true, size: 1024}
  # Eight million pictures, and an average with a half-life of 10,000.
  train: {steps: 250000, batch_size: 8, micro_batch: 1, ema: 0.9978, clip: null, log_every: 50, validate_every: 5000}
  eval: {samples: 1000, lpips: false, frechet: true}
  finetune:
    train: {steps: 30000}
