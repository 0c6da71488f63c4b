"""Colour, blurs and boundary cues: from a picture's pixels to planes of numbers."""
