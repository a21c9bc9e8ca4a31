"""What the trials in a guest share: the machine, and the means by which a driver acts in it."""
