"""Tell whether a gene's rank can be trusted, from estimates of the error in the scores."""

from typing import NamedTuple

import numpy as np

from skcr.ranking.folds import count_above

# A seed gives a neighbour no more than about this share of its own score.
_NEIGHBOUR = 0.03


class Standard(NamedTuple):
    depth: float  # the last rank that the caller needs: AUC50 is blind to the rest
    blur: float  # the relative difference below which two scores are a tie
    caution: float  # the finer scores' error, as a multiple of their change from the coarser

    def is_out_of_reach(self, rivals: np.ndarray, score: float, missed: float) -> bool:
        """Tell from one rough solve that a gene lies far past the depth.

        It must be past it even next to a seed of the disease that the basis has most ``missed``.
        """
        lifted = score + _NEIGHBOUR * missed
        above, above_at_best = (np.count_nonzero(rivals > own) for own in (score, lifted))
        return bool(above > 3 * self.depth + 50 and above_at_best > self.depth)

    def is_met(self, rivals: np.ndarray, own: np.ndarray) -> bool:
        """Tell whether a gene's rank is right to 1 place or 0.5%, or else is past the depth.

        The three rows of each argument are the coarser score, the finer, and the doubt about it.
        """
        (coarse, fine, doubts), (rough, score, doubt) = rivals, own
        if self.depth < len(fine):
            least = fine - doubts - 2 * np.abs(fine - coarse)
            most = score + doubt + 2 * abs(score - rough)
            if (least > score).sum() > self.depth + 10 and (least > most).sum() > self.depth:
                return True
        above, _ = count_above(fine, score, self.blur)
        allowed = max(1, 0.005 * (above + 1))
        if abs(count_above(coarse, rough, self.blur)[0] - above) > 2 * allowed or doubt > score / 4:
            return False
        gaps, errors, twins = fine - score, np.hypot(doubts, doubt), (fine == 0) & (doubts == 0)
        if score > 0:
            # An error that all nearby scores share moves no rank.
            near = (fine > score / 2) & (fine < score * 2)
            ratios = np.append(coarse[near] / fine[near], rough / score)
            changes = self.caution * score * np.abs(ratios - np.median(ratios))
            change = max(changes[-1], changes.mean())  # its own two levels may agree by chance
            if change > score / 4:
                return False
            errors[near] = np.maximum(errors[near], np.hypot(change, changes[:-1]))
            # Rivals that tie with the gene at both levels are its twins, and stay tied.
            blur = self.blur * score
            errors += blur
            twins = (np.abs(gaps) <= blur) & (np.abs(coarse - rough) <= 10 * blur)
        doubtful = gaps[(np.abs(gaps) <= errors) & ~twins]
        return max((doubtful > 0).sum(), (doubtful <= 0).sum()) <= allowed
