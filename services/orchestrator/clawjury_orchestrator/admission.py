"""What a caller may ask for. On a unix socket that is everything, since the caller is the user."""

import math

from clawjury.v1.job_pb2 import Job, JobSpec, Judging
from clawjury.v1.job_service_pb2 import GetServerResponse, RegradeJobRequest, RunJobRequest


class Admission:
    """Each check raises NotGranted or InputError."""

    max_upload_bytes = math.inf

    def describe(self) -> GetServerResponse:
        return GetServerResponse()

    def may_read(self, job: Job) -> bool:
        return True

    def check_owner(self, job: Job) -> None:
        pass

    def admit_job(self, name: str, spec: JobSpec) -> str:
        """Returns the submitter's name. It may change `spec`."""
        return ""

    def admit_run(
        self, job: Job, judging: Judging, request: RunJobRequest, regrade: RegradeJobRequest | None
    ) -> None:
        """It may change the requests. `judging` is the job's judge so far."""
