"""The result of the leak check."""

from collections.abc import Set
from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Leaks:
    """Feature indices, by the way in which the feature reveals the target."""

    single_indices: tuple[int, ...] = ()  # each predicts the target alone
    missingness_indices: tuple[int, ...] = ()  # whether it is missing identifies a class
    assisted_indices: tuple[int, ...] = ()  # each predicts the target with `partner_indices`
    partner_indices: tuple[int, ...] = ()  # not suspects, since they matter far less
    joint_indices: tuple[int, ...] = ()  # they predict it together, and are equally necessary

    @property
    def attributed_indices(self) -> tuple[int, ...]:
        """The suspects that are individually responsible, which `leaks="drop"` removes."""
        indices = (*self.single_indices, *self.missingness_indices, *self.assisted_indices)
        return tuple(dict.fromkeys(indices))

    @property
    def suspect_indices(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys((*self.attributed_indices, *self.joint_indices)))

    def remove_features(self, removed_indices: Set[int]) -> Leaks:
        """Return the leaks that remain without these features. A joint one needs all of its own."""

        def get_remaining(indices: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(index for index in indices if index not in removed_indices)

        return Leaks(
            single_indices=get_remaining(self.single_indices),
            missingness_indices=get_remaining(self.missingness_indices),
            assisted_indices=get_remaining(self.assisted_indices),
            partner_indices=self.partner_indices,
            joint_indices=self.joint_indices
            if removed_indices.isdisjoint(self.joint_indices)
            else (),
        )

    def __or__(self, other: Leaks) -> Leaks:
        names = (field.name for field in fields(self))
        unions = ({*getattr(self, name), *getattr(other, name)} for name in names)
        return Leaks(*(tuple(sorted(indices)) for indices in unions))
