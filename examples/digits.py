"""A small convolutional classifier, trained by one compiled loop.

    pip install ".[examples]" && python examples/digits.py

The data is the UCI set of handwritten digits (Alpaydin and Kaynak), as scikit-learn ships it.
"""

import numpy as np

import anfir
from anfir import nn, random


def initial(key):
    first, second = random.split(key)
    return {
        "kernels": 0.3 * random.normal(first, (16, 1, 3, 3)),
        "bias": np.zeros(16),
        "readout": 0.05 * random.normal(second, (256, 10)),
    }


def scores(model, images):
    features = nn.relu(nn.conv2d(images, model["kernels"], model["bias"], padding="same"))
    return nn.max_pool2d(features, 2).reshape(len(images), -1) @ model["readout"]


def loss(model, images, labels):
    return -np.mean(nn.log_softmax(scores(model, images))[np.arange(len(labels)), labels])


@anfir.compile
def train(model, images, labels, epochs, batch=32, rate=0.2):
    for _ in range(epochs):
        for start in range(0, len(images), batch):
            chosen = slice(start, start + batch)
            gradient = anfir.grad(loss)(model, images[chosen], labels[chosen])
            for name in model:
                model[name] -= rate * gradient[name]


def main():
    from sklearn.datasets import load_digits

    digits, model, held_out = load_digits(), initial(random.key(0)), 360
    images, labels = digits.images[:, None] / 16, digits.target
    train(model, images[held_out:], labels[held_out:], 20)
    right = scores(model, images[:held_out]).argmax(1) == labels[:held_out]
    print(f"{right.mean():.1%} of {held_out} held-out digits are right")


if __name__ == "__main__":
    main()
