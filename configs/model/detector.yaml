# Each preset lists what it changes from the defaults that `mvh train model=detector --help` shows.
# Its `finetune` part also applies under `init=`. Procedural outfits only give the example; model.people are trained on.

test:
  model: {net: {weights: null}, size: 32, people: 2, rate: 0.003, epsilon: 0.001}
  data:
    people: {outfits: 4, held_out: 2, frames: 2, size: 80}
  train: {steps: 8, batch_size: 2, precision: fp32, log_every: 1, validate_every: 4}
  eval: {samples: 6, validation_samples: 2, lpips: false}

demo:
  data: &outfits
    people: {outfits: 1, held_out: 1, size: 256}
  train: {steps: 240, batch_size: 4, clip: 0.1, log_every: 10, validate_every: 240, save_minutes: 4}
  eval: {samples: 300, validation_samples: 24, lpips: false}
  finetune:
    train: {steps: 120}

# MPHB comes with no recipe. These are DETR's rates and clipping, for about 30 passes over MPHB's training pictures.
paper:
  model: {net: {tune_backbone: true}, size: 800, people: 5000, zoom: 1.6, rate: 0.0001}
  data: *outfits
  train: {steps: 30000, batch_size: 16, micro_batch: 2, clip: 0.1, log_every: 50, validate_every: 2000}
  eval: {samples: 12000, validation_samples: 600, lpips: false}
  finetune:
    model: {rate: 0.00002}
    train: {steps: 5000, validate_every: 1000}
