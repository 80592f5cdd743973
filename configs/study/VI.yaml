title: "Table VI: animatable avatars, by the quality of the body fits"
models: [animatable_gaussians]
heading: Degrees of noise on the fits
vary: model.fit_noise
small:
  values: [2, 0]
  scores: &scores
    PSNR: new_view_psnr_frame
    SSIM: new_view_ssim_frame
    LPIPS: new_view_lpips_frame
    PSNR of new poses: new_pose_psnr_frame
full:
  values: [2, 0]
  scores: *scores
published:
  rows: [Original fits, New fits]
  scores: [PSNR, SSIM, LPIPS]
  figures:
    animatable_gaussians: [[27.259, 0.968, 0.0452], [28.593, 0.976, 0.0369]]
data: 20 random subjects, with MVHumanNet's SMPL-X fits and those of MVHumanNet++. No noise is added.
split: 12 random views of 16 for training, and 4 for testing.
model: The published network; the schedule is not stated.
protocol: Means over the subjects; how new views and new poses are mixed is not stated.
