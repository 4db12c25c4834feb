"""What may it see? Pure functions from a script, its grants and facts to an AccessPlan.

Only `survey` and `toolchain` touch the disk: they gather the facts.
"""
