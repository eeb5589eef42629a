"""Serverless Workflow 0.8 definitions: expanding, checking and drawing them. All of this is pure."""
