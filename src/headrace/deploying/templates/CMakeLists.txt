# In your own project: add_subdirectory(this folder), and link to headrace::@name.
cmake_minimum_required(VERSION 3.13)
project(@{name}_exported C)

@library_target

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  find_package(Threads REQUIRED)
  add_executable(example example.c)
  target_link_libraries(example PRIVATE headrace::@name Threads::Threads)
endif()
