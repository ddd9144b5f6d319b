"""The deep models. Each stage has a plain network, a Lightning module and a `stage.py`.

A `stage.py` imports torch only to fit, so that prediction on a CPU does not load it.
"""
