"""What a person does: named actions, the user's own clips, and the choice of poses from them."""
