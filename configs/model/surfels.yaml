# Each preset lists what it changes from the defaults that `mvh train model=surfels --help` shows.
# Its `finetune` part also applies under `init=`. A sample of train.batch_size is one view.

test:
  model: {net: {count: 300}, size: 24, start: body, densify_every: 3, epsilon: 0.001, pace: 2}
  data:
    people: {outfits: 4, held_out: 2, frames: 2, size: 80}
  train: {steps: 8, batch_size: 2, precision: fp32, clip: null, log_every: 1, validate_every: 4}
  eval: {samples: 2, validation_samples: 1, lpips: false}

demo:
  data:
    people: {outfits: 1, held_out: 1, size: 256}
  train: {steps: 600, batch_size: 1, precision: fp32, clip: null, validate_every: 200}
  eval: {lpips: false}
  finetune:
    train: {steps: 300}

paper:
  model: {net: {count: 200000}, size: 1024, pace: 0.3}
  data:
    people: {outfits: 1, held_out: 1, size: 1024}
  # The published 30,000 views.
  train: {steps: 3750, batch_size: 8, precision: fp32, clip: null}
  finetune:
    train: {steps: 1000}
