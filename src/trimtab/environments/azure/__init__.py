"""All that is particular to Azure. It runs `az` only when something on Azure is asked for."""

from trimtab.environments.azure.applying import around_apply
from trimtab.environments.azure.key_vault import vault_of_addons
from trimtab.environments.azure.logins import LOGIN, Login, read_login, variables
from trimtab.environments.azure.upgrading import upgrade_pools

__all__ = ["LOGIN", "Login", "around_apply", "read_login", "upgrade_pools", "variables", "vault_of_addons"]
