"""A loss composed of an embedding, an objective and penalties."""

import dataclasses
from collections.abc import Callable

import jax

from trustjax.losses.batch import Batch, Params, Weights
from trustjax.losses.terms import Factors, penalty

type Loss = Callable[[Params, Batch, Weights], jax.Array]
type Embedding = Callable[[Params, Batch, Weights], Factors]
type Objective = Callable[[Factors, Batch, Weights], jax.Array]
type Strengths = Callable[[Batch, Weights], Params]


@dataclasses.dataclass(frozen=True)
class Parts:
    """`loss(params, batch, weights)` as a sum of pure functions. Equal parts share compiled code.

    Attributes:
        embedding: Reduces the parameters to a vector for each user and item.
        objective: Scores those vectors on the batch, by squared error or by a ranking loss.
        penalties: Further terms, each with the signature of a loss.
        strengths: Gives the weight of an L2 penalty on each table, as one number or one for each row.
    """

    embedding: Embedding
    objective: Objective
    penalties: tuple[Loss, ...] = ()
    strengths: Strengths | None = None

    def __call__(self, params: Params, batch: Batch, weights: Weights) -> jax.Array:
        loss = self.objective(self.embedding(params, batch, weights), batch, weights)
        loss += sum(term(params, batch, weights) for term in self.penalties)
        return loss if self.strengths is None else loss + penalty(params, batch, self.strengths(batch, weights))
