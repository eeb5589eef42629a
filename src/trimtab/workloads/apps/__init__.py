"""Applications: Components put together with parameters, traits, scopes and data that flows between them."""
