"""What the tests need from the network, fetched before they leave it."""


def with_network():
    pass
