"""Models judged on subjects that they were not fitted on."""
