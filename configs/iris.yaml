# Fisher's irises with the textbook defaults.
# Expect a test accuracy of about 0.97. With 90 training rows, it often overfits.
dataset:
  name: iris
  split: [90, 30, 30]
