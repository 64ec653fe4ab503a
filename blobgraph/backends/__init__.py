"""Devices. `interface` says what each must offer, and `selection` picks one for an operator."""
