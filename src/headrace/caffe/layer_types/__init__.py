"""The types of layer. Every module here is imported, which registers its types."""

from headrace.caffe.data import database_data, hdf5, image_data, sources, window_data
from headrace.discovery import import_all_in

import_all_in(__name__)
