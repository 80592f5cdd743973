title: "Table III: action recognition from 2D skeletons, by the number of training views"
models: [ctr_gcn, infogcn, fr_head]
heading: Training views
vary: model.views
small:
  values: [1, 2, 4, 8]
  settings: {train.steps: 400}
  scores: &scores {Top-1 (%): top1, Top-5 (%): top5}
full:
  values: [1, 2, 4, 8]
  scores: *scores
published:
  rows: [1, 2, 4, 8]
  scores: [Top-1 (%), Top-5 (%)]
  figures:
    ctr_gcn: [[33.85, 51.08], [60.33, 80.09], [72.16, 88.32], [76.73, 91.34]]
    infogcn: [[25.23, 37.14], [55.89, 75.00], [73.59, 89.02], [76.55, 91.00]]
    fr_head: [[30.25, 50.59], [59.16, 78.80], [71.74, 88.67], [78.19, 92.45]]
data: MVHumanNet++ with 500 actions. Their labels are not released, so data.root needs model.labels.
split: About 4,000 outfits for training and 400 for testing.
model: The published networks; the schedule is not stated.
protocol: One view's 2D skeleton at a time, from eight views 45 degrees apart.
