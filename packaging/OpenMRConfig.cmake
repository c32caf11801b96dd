# Gives the target OpenMR::OpenMR. With omr-cc as the compiler it adds nothing, and with plain clang the pass and the runtime.

get_filename_component(_omr_own "${CMAKE_CURRENT_LIST_DIR}/../../omr" ABSOLUTE)
set(_omr_options "")
foreach(_omr_language C CXX)
  get_filename_component(_omr_compiler "${CMAKE_${_omr_language}_COMPILER}" NAME)
  if(NOT CMAKE_${_omr_language}_COMPILER_LOADED OR _omr_compiler MATCHES "^omr-c")
    continue()
  endif()
  string(REGEX MATCH "^[0-9]+" _omr_major "${CMAKE_${_omr_language}_COMPILER_VERSION}")
  set(_omr_plugin "${_omr_own}/libomr-${_omr_major}.so")
  if(NOT CMAKE_${_omr_language}_COMPILER_ID STREQUAL "Clang" OR NOT EXISTS "${_omr_plugin}")
    set(OpenMR_FOUND FALSE)
    set(OpenMR_NOT_FOUND_MESSAGE
        "OpenMR has no plugin for ${CMAKE_${_omr_language}_COMPILER}; configure a new folder with CC=omr-cc CXX=omr-c++")
    return()
  endif()
  list(APPEND _omr_options "$<$<COMPILE_LANGUAGE:${_omr_language}>:-fopenmp;-fno-discard-value-names;-fpass-plugin=${_omr_plugin}>")
endforeach()

if(NOT TARGET OpenMR::OpenMR)
  add_library(OpenMR::OpenMR INTERFACE IMPORTED)
  if(_omr_options)
    set_target_properties(OpenMR::OpenMR PROPERTIES
      INTERFACE_COMPILE_OPTIONS "${_omr_options}"
      INTERFACE_INCLUDE_DIRECTORIES "${_omr_own}/include"
      INTERFACE_LINK_LIBRARIES "${_omr_own}/libomr_host.a;-fopenmp;m;dl;pthread")
  endif()
endif()
