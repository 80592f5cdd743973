"""Fine-tuning an object detector on people in any pose."""
