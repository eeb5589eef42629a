"""Changes to an object whose controller renders its pods: try each revision, and go back to the last that was Ready."""
