"""Fluid's first client for HDFS."""

from headrace.fluid.contrib.utils import hdfs_utils
from headrace.fluid.contrib.utils.hdfs_utils import HDFSClient, multi_download, multi_upload
from headrace.fluid.missing import missing_names

__all__ = ["HDFSClient", "multi_download", "multi_upload"]

__getattr__ = missing_names("paddle.fluid.contrib.utils")
