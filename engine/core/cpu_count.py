"""The number of CPU cores available to this process."""

import cv2

# OpenCV's counts respect CPU affinity, container quotas and OPENCV_FOR_THREADS_NUM.
CPU_COUNT = max(1, min(cv2.getNumThreads(), cv2.getNumberOfCPUs()))
