"""An OpenCV pipeline. A test adds a line to it."""

import cv2
import numpy as np

cv2.setNumThreads(1)
image = np.zeros((120, 160, 3), np.uint8)
for _ in range(5):
    blurred = cv2.GaussianBlur(cv2.cvtColor(cv2.UMat(image), cv2.COLOR_BGR2GRAY), (5, 5), 1.2)
    # here
    small = cv2.resize(blurred, (83, 51)).get()
