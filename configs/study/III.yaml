title: "Table III: action recognition from 2D skeletons, by the number of training views"
models: [ctr_gcn, infogcn, fr_head]
heading: Training views
vary: model.views
small:
  values: [1, 2, 4, 8]
  settings: {train.steps: 400}
  scores: &scores {Top-1: top1, Top-5: top5}
full:
  values: [1, 2, 4, 8]
  scores: *scores
published:
  rows: [1, 2, 4, 8]
  scores: [Top-1, Top-5]
  figures:
    ctr_gcn: [[0.3385, 0.5108], [0.6033, 0.8009], [0.7216, 0.8832], [0.7673, 0.9134]]
    infogcn: [[0.2523, 0.3714], [0.5589, 0.7500], [0.7359, 0.8902], [0.7655, 0.9100]]
    fr_head: [[0.3025, 0.5059], [0.5916, 0.7880], [0.7174, 0.8867], [0.7819, 0.9245]]
data: MVHumanNet++ with 500 actions. Their labels are not released, so data.root needs model.labels, and the first release for its keypoints.
split: About 4,000 outfits for training and 400 for testing.
model: The published networks; the schedule is not stated.
protocol: One view's 2D skeleton at a time, from eight views 45 degrees apart.
