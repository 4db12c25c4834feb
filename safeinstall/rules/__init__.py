"""From a script's events and the policy to findings. Nothing here confines anything.

Start at `judge.py`. It hands each event to the checks in the `*_rules.py` files, which know only the event and the
`ScriptFacts`, and keeps what they return in a `FindingCollector`.
"""
