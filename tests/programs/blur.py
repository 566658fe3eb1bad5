"""Blurs an image with OpenCV, which opens the loader at run time."""

import cv2
import numpy as np

image = cv2.UMat((np.arange(128 * 128) % 251).astype(np.uint8).reshape(128, 128))
print(cv2.ocl.useOpenCL(), cv2.add(cv2.GaussianBlur(image, (5, 5), 1.0), image).get().sum())
