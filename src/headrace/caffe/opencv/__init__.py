"""What lies behind `caffe.dnn`: reading a net as OpenCV did, and running parts of it."""
