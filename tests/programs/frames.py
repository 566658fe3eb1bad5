"""A few frames through OpenCV, which releases kernels and buffers from event callbacks."""

import cv2
import numpy as np

cv2.setNumThreads(1)
image = (np.random.default_rng(0).random((240, 320, 3)) * 255).astype(np.uint8)
for _ in range(4):
    blurred = cv2.GaussianBlur(cv2.cvtColor(cv2.UMat(image), cv2.COLOR_BGR2GRAY), (5, 5), 1.2)
    cv2.resize(blurred, (133, 101)).get()
assert cv2.ocl.useOpenCL()
