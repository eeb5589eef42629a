"""Roles. The program replicates and elects; Trimtab watches, and points labels and Services at its choice."""
