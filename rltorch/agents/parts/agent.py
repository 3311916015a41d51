"""What an algorithm declares."""


class Agent:
    RESERVED = ("learns", "explores", "default_lr")
    learns = explores = True
    default_lr = "constant"
