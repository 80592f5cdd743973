"""Four views of one person from a sentence, a picture, or both."""
