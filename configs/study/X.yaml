title: "Table X: DUSt3R, by the number of training outfits"
models: [dust3r]
heading: Outfits
vary: data.outfits
small:
  values: [220, 400]
  scores: &scores {Rel: rel, τ: tau}
full:
  values: [3000, 5500]
  scores: *scores
published:
  rows: [3000, 5500]
  scores: [Rel, τ]
  figures:
    dust3r: [[5.356, 35.855], [3.857, 52.189]]
data: MVHumanNet++, with its depth maps.
split: Not stated.
model: The published weights, fine-tuned; the schedule is not stated.
protocol: Relative depth error, and the share within a factor of 1.03. The choice of pairs is not stated.
