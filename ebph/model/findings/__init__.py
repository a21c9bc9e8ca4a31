"""What a finding weighs, which incident of the day it folds into, and what explains it."""
