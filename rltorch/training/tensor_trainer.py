"""The training loop for tensor dynamics, whose faults only show between slices."""

from rltorch.envs.control.tensor_env import TensorEnv
from rltorch.errors import UserError
from rltorch.training.trainer import Trainer


class TensorTrainer(Trainer):
    def check(self, endless: int) -> None:
        assert isinstance(self.driver.env, TensorEnv)
        try:
            self.driver.env.review(self.driver.copies.position)
        except UserError:
            self.monitor.diverged.fill_(True)  # the tables have learned from the fault, so none may be kept
            raise
        super().check(endless)
