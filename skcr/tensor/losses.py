"""Each loss as a weighted least-squares problem, so that one set of kernels serves them all."""

import numpy as np
from scipy.special import expit, log_expit, softmax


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
        return 2 * (np.logaddexp(0, prediction) - y * prediction)

    def linearise(self, y: np.ndarray, prediction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chance, size = expit(prediction), np.abs(prediction) + 1e-9
        # Newton's curvature, but at least half that of the tightest quadratic above the loss. With
        # that much no step raises the loss, even where the classes are separable.
        curvature = np.maximum(chance * (1 - chance), np.tanh(size / 2) / (4 * size))
        return curvature, (y - chance) / curvature

    def dispersion(self, mean_loss: float) -> float:
        return 1.0

    def surprise(self, mean_loss: float) -> float:
        return mean_loss / 2


Loss = SquaredLoss | LogisticLoss


def probabilities(odds: np.ndarray) -> np.ndarray:
    """Normalise columns of log-odds: of each class against the rest, or of the second of two."""
    return softmax(log_expit(np.hstack([-odds, odds]) if odds.shape[1] == 1 else odds), axis=1)
