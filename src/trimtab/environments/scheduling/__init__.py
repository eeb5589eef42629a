"""Which step runs when. The decisions are pure."""
