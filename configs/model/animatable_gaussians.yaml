# Each preset lists what it changes from the defaults that `mvh train model=animatable_gaussians --help` shows.
# Its `finetune` part also applies under `init=`. A sample of train.batch_size is one frame from one camera.

test:
  model:
    net: {count: 400, lattice: 48, size: 16, latent: 4, channels: 32, most_channels: 4, components: 4}
    template: body
    size: 32
    epsilon: 0.001
    pace: 3
  data:
    people: {outfits: 4, held_out: 2, frames: 2, size: 80}
  train: {steps: 8, batch_size: 2, precision: fp32, clip: null, log_every: 1, validate_every: 4}
  eval: {samples: 2, validation_samples: 1, lpips: false}

demo:
  data:
    people: {outfits: 1, held_out: 1, frames: 60, size: 384}
  train: {steps: 3000, batch_size: 1, precision: fp32, clip: null}
  eval: {samples: 96, lpips: false}
  finetune:
    train: {steps: 1000}

paper:
  model:
    net: {count: 600000, size: 1024, latent: 512, channels: 32768, most_channels: 512, direct: false, light: false}
    size: 2048
    opacity: 0.1
    border: 2
    perceptual: 0.1
    rate: 0.0005
    epsilon: 1.0e-8
  data:
    people: {outfits: 1, held_out: 1, frames: 60, size: 1024}
  # The published 800,000 views.
  train: {steps: 100000, batch_size: 8, micro_batch: 1, precision: fp32, clip: null}
  eval: {samples: 96}
  finetune:
    train: {steps: 10000}
