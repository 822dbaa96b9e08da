"""Each loss as a weighted least-squares problem, so that one set of kernels serves them all."""

import numpy as np
from scipy.special import log_expit, softmax


class SquaredLoss:
    """The squared error."""

    is_quadratic = True

    def __call__(self, y: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return (y - prediction) ** 2

    def linearise(self, y: np.ndarray, prediction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and residuals of the quadratic that touches the loss here."""
        return np.ones_like(y), y - prediction

    def dispersion(self, mean_loss: float) -> float:
        """Return the variance of the noise."""
        return max(mean_loss, 1e-12)

    def surprise(self, mean_loss: float) -> float:
        """Return minus the log likelihood of one sample, up to a constant."""
        return float(np.log(self.dispersion(mean_loss))) / 2


class LogisticLoss:
    """The binomial deviance of log-odds, for y in {0, 1}."""

    is_quadratic = False

    def __call__(self, y: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        softplus = np.maximum(prediction, 0) + np.log(1 + np.exp(-np.abs(prediction)))
        return 2 * (softplus - y * prediction)

    def linearise(self, y: np.ndarray, prediction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lean = np.tanh(prediction / 2)  # twice the chance, less 1
        # Newton's curvature, but at least half that of the tightest quadratic above the loss. With
        # that much no step raises the loss, even where the classes are separable.
        curvature = np.maximum(1 - lean**2, np.abs(lean) / (np.abs(prediction) + 1e-9)) / 4
        chance = (1 + lean) / 2
        return curvature, (y - chance) / curvature

    def dispersion(self, mean_loss: float) -> float:
        return 1.0

    def surprise(self, mean_loss: float) -> float:
        return mean_loss / 2


Loss = SquaredLoss | LogisticLoss


def probabilities(odds: np.ndarray) -> np.ndarray:
    """Normalise columns of log-odds: of each class against the rest, or of the second of two."""
    return softmax(log_expit(np.hstack([-odds, odds]) if odds.shape[1] == 1 else odds), axis=1)
