"""The page that `trimtab ui` serves. It draws what `views` gives, and knows nothing else of a cluster."""
