# Each preset lists what it changes from the defaults that `mvh train model=ctr_gcn --help` shows.
# Its `finetune` part also applies under `init=`. A sample of train.batch_size is model.group clips.

test:
  model:
    net: {classes: 30, frames: 6, width: 8, blocks: [1, 1]}
    performers: 1
    group: 8
    rate: 0.004
  data: &unread
    people: {outfits: 4, held_out: 2, frames: 2, size: 80}
  train: {steps: 8, batch_size: 2, precision: fp32, clip: null, log_every: 1, validate_every: 4}
  eval: {lpips: false, samples: 2, validation_samples: 2}

demo: &demo
  model:
    net: {classes: 64, frames: 16, width: 32, blocks: [2, 1, 1]}
    augment: {turn: 60, tilt: 15, shortest: 0.7, uneven: 0.5, mirror: procedural, noise: 0.03, missing: 0.25}
    performers: 60
    group: 32
    optimizer: muon
    rate: 0.02
    weight_decay: 0.1
    drops: []
    smoothing: 0.1
  data: *unread
  train: {steps: 700, batch_size: 1, precision: fp32, clip: null, log_every: 100, validate_every: 350}
  eval: &scored {lpips: false, samples: 10000, validation_samples: 60}
  finetune:
    model: {rate: 0.006}
    train: {steps: 500}

bundled: *demo

paper:
  model: {group: 8}
  train: {steps: 195000, batch_size: 8, clip: null, log_every: 100, validate_every: 3000}
  data: *unread
  eval: *scored
  finetune:
    model: {optimizer: muon, rate: 0.002, weight_decay: 0.1, drops: []}
    train: {steps: 10000}
