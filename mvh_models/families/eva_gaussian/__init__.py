"""EVA-Gaussian: pixel-aligned Gaussians from two to four calibrated views."""
