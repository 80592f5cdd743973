"""Dense landmarks with uncertainty, on a frozen DINOv2."""
