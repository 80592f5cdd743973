# Each preset lists what it changes from the defaults that `mvh train model=dspp --help` shows.
# Its `finetune` part also applies under `init=`. A sample of train.batch_size is model.group poses and shapes.

test:
  model: {net: {latent: 4, width: 16}, group: 8, embedding_rate: 0.01, rate: 0.005, epsilon: 0.001}
  data:
    people: {outfits: 4, held_out: 2, frames: 2, size: 80}
  train: {steps: 8, batch_size: 2, precision: fp32, clip: null, log_every: 1, validate_every: 4}
  eval: {lpips: false}

demo:
  data:
    people: {outfits: 200, frames: 7, size: 32}
  train: &loop {steps: 12000, batch_size: 2, precision: fp32, clip: null, log_every: 100, validate_every: 2000}
  eval: {lpips: false}
  finetune:
    train: {steps: 3000}

# With model.motions=DIR, which leaves the outfits unread.
bundled:
  data:
    people: {outfits: 4, held_out: 2, frames: 2, size: 80}
  train: *loop
  eval: {lpips: false}

paper:
  model: {net: {latent: 32, width: 512}, group: 32}
  data:
    people: {outfits: 2000, frames: 7, size: 32}
  train: {steps: 200000, batch_size: 8, precision: fp32, clip: null, log_every: 100, validate_every: 5000}
  eval: {lpips: false}
