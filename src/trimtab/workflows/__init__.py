"""SonataFlow: Serverless Workflows in the dev and gitops profiles, with recovery."""
