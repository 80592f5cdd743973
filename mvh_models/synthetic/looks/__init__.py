"""What a person looks like: skin, hair, clothes and accessories, as painted pieces of mesh."""
